# Databricks notebook source
# MAGIC %md
# MAGIC # ジャッジをアラインし、バージョンを比較する
# MAGIC 人が書いた理由をガイドラインにし、効果のあるものだけを残します。改善したかどうかは、
# MAGIC そのガイドラインの作成に使っていないトレースで確かめます。先に、
# MAGIC 同じエクスペリメントとジャッジ名で `01_first_judge_ja` を実行してください。
# MAGIC
# MAGIC 次のセルは、このノートブックがある Git フォルダーからパッケージをインストールします。
# MAGIC ノートブックだけをインポートした場合は、`..` を wheel のパスに置き換えてください。

# COMMAND ----------

# MAGIC %pip install --quiet ..[notebook]

# COMMAND ----------

dbutils.library.restartPython()

# COMMAND ----------

dbutils.widgets.text("experiment", "", "エクスペリメント（空欄なら自分の judgekit）")
dbutils.widgets.text("judge", "refund_policy_ja", "ジャッジ名")
dbutils.widgets.text("max_calls", "5000", "アラインでの呼び出し回数の上限")
dbutils.widgets.dropdown("register", "no", ["no", "yes"], "推奨された場合に登録する")

# COMMAND ----------

import os

import mlflow
from databricks.sdk import WorkspaceClient

import mlflow_judgekit as jk

os.environ["JUDGEKIT_LANG"] = "ja"  # レポートとエラーを日本語で表示します
mlflow.set_experiment(
    dbutils.widgets.get("experiment")
    or f"/Users/{WorkspaceClient().current_user.me().user_name}/judgekit"
)
name = dbutils.widgets.get("judge")
judge = jk.load_judge(name)
labels = jk.load_labels(name)

# COMMAND ----------

# MAGIC %md
# MAGIC ## 1. アラインする
# MAGIC ガイドラインごとに、正しくなった件数（fixed）と誤りになった件数（broken）を示し、
# MAGIC `adopt`（改善を確認済み）、`try`（改善の見込みあり）、`keep`（現状維持）の
# MAGIC いずれかを推奨します。この時点では何も登録されません。

# COMMAND ----------

alignment = jk.align(judge, labels, max_calls=int(dbutils.widgets.get("max_calls")))
alignment

# COMMAND ----------

# MAGIC %md
# MAGIC ## 2. 登録する
# MAGIC `alignment.judge` は、`adopt` と `try` なら新しいジャッジ、`keep` なら元のジャッジです。
# MAGIC 定期ジョブでは `register(require="better")` を使うと、改善を確認できた場合だけ登録します。
# MAGIC モニタリングは最新バージョンを使うため、登録するとそのまま稼働します。
# MAGIC ワークスペースが二つ目のバージョンを受け付けない場合は、
# MAGIC 新しいプロンプトを保存したランがエラーに表示されます。

# COMMAND ----------

aligned = alignment.register() if dbutils.widgets.get("register") == "yes" else alignment.judge

# COMMAND ----------

# MAGIC %md
# MAGIC ## 3. 二つを比較する
# MAGIC 学習に使ったトレースでジャッジを採点することはありません。新しいラベルが付くまでは、
# MAGIC アライン時に取り分けておいた判定で比較し、その旨をレポートに示します。

# COMMAND ----------

comparison = jk.compare(judge, aligned, labels)
comparison

# COMMAND ----------

# MAGIC %md
# MAGIC ## 4. バージョンと日付ごとのカッパ係数

# COMMAND ----------

history = jk.history(name)
history

# COMMAND ----------

display(history.to_frame())
