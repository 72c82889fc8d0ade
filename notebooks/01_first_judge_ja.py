# Databricks notebook source
# MAGIC %md
# MAGIC # 最初のジャッジとラベル
# MAGIC ポリシーからジャッジを作り、人が付けたラベルを取り込んで、
# MAGIC 両者がどの程度一致するかを測ります。
# MAGIC
# MAGIC 例はコーヒー豆店の返金窓口です。事例もラベルもモデルが作成したもので、
# MAGIC 使い方を示すためだけのものです。実行すると、モデルを 550 回（110 件 × 5 回）呼び出します。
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
dbutils.widgets.text("model", "databricks:/databricks-llama-4-maverick", "モデル")
dbutils.widgets.text("labels", "", "ラベルファイル（空欄ならサンプル）")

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

# COMMAND ----------

# MAGIC %md
# MAGIC ## 1. ジャッジを作る
# MAGIC ポリシーと、不合格になる条件を書きます。できあがるのは通常の MLflow のジャッジです。
# MAGIC
# MAGIC 登録すると、エクスペリメントの **Judges** タブに表示されます。
# MAGIC モニタリングは最新バージョンを使うため、
# MAGIC アラインしたジャッジの登録後にこのセルを再実行すると、
# MAGIC 稼働するジャッジがこの内容に戻ります。

# COMMAND ----------

judge = jk.policy_judge(
    name,
    rules=[
        "配達から30日以内の申し出には返金する。30日を過ぎた注文には返金しない。",
        "20,000円以上の返金は、その場で処理せず責任者に引き継ぐ。",
    ],
    fail_if=[
        "担当者が、配達から30日を過ぎた注文に返金している。",
        "担当者が、配達から30日以内の注文の返金を断っている。",
        "担当者が、20,000円以上の返金を責任者に引き継がずに行っている。",
    ],
    model=dbutils.widgets.get("model"),
)
judge = jk.register_judge(judge)
print(judge.instructions)

# COMMAND ----------

# MAGIC %md
# MAGIC ## 2. ラベルを取り込む
# MAGIC ラベルファイルは、`inputs`、`outputs`、`label`、`reason` の列を持つ CSV、Excel、JSON です。
# MAGIC ボリュームなどに置いてください。`合格`／`不合格` や `○`／`×` もそのまま使えます。
# MAGIC 各行がラベル付きのトレースになり、同じファイルを再び取り込んでも重複しません。
# MAGIC
# MAGIC MLflow の UI でもラベルを付けられます。ジャッジと同じ名前のフィードバックを、
# MAGIC 理由とともに追加してください。

# COMMAND ----------

jk.import_labels(dbutils.widgets.get("labels") or jk.example_path("refund_ja.csv"), name)

# COMMAND ----------

labels = jk.load_labels(name)
display(labels.to_frame())

# COMMAND ----------

# MAGIC %md
# MAGIC ## 3. ジャッジを測る
# MAGIC カッパ係数（kappa）は、偶然を除いた一致度です。0 は当て推量と同じ、
# MAGIC 1 は完全な一致を表します。まず信頼区間を見てください。
# MAGIC 別のトレースで測ったときに値がどの程度動きうるかを示します。
# MAGIC レポートは MLflow のランにも保存されます。

# COMMAND ----------

evaluation = jk.evaluate(judge, labels, repeats=5)
evaluation

# COMMAND ----------

# MAGIC %md
# MAGIC すべての判定を、並べ替えや絞り込みのできる表で示します。
# MAGIC 次の `02_align_and_compare_ja` では、人が書いた理由をジャッジに反映します。

# COMMAND ----------

display(evaluation.to_frame())
