# Databricks notebook source
# MAGIC %md
# MAGIC # Align a judge, and compare versions
# MAGIC Turn people's reasons into guidelines, keep those that help, and check the gain on traces
# MAGIC that the guidelines did not come from. Run `01_first_judge` first, with the same experiment
# MAGIC and judge.
# MAGIC
# MAGIC The next cell installs the package from the Git folder that holds this notebook. If you
# MAGIC imported the notebook alone, replace `..` with the path of the wheel.

# COMMAND ----------

# MAGIC %pip install --quiet ..[notebook]

# COMMAND ----------

dbutils.library.restartPython()

# COMMAND ----------

dbutils.widgets.text("experiment", "", "Experiment (blank: judgekit in your folder)")
dbutils.widgets.text("judge", "refund_policy", "Judge's name")
dbutils.widgets.text("max_calls", "5000", "Most model calls for aligning")
dbutils.widgets.dropdown("register", "no", ["no", "yes"], "Register it if recommended")

# COMMAND ----------

import os

import mlflow
from databricks.sdk import WorkspaceClient

import mlflow_judgekit as jk

os.environ["JUDGEKIT_LANG"] = "en"  # "ja" gives reports and errors in Japanese
mlflow.set_experiment(
    dbutils.widgets.get("experiment")
    or f"/Users/{WorkspaceClient().current_user.me().user_name}/judgekit"
)
name = dbutils.widgets.get("judge")
judge = jk.load_judge(name)
labels = jk.load_labels(name)

# COMMAND ----------

# MAGIC %md
# MAGIC ## 1. Align
# MAGIC The report shows what each guideline fixed and broke, and recommends one of three things:
# MAGIC `adopt` (proved better), `try` (likely better) or `keep`. Nothing is registered yet.

# COMMAND ----------

alignment = jk.align(judge, labels, max_calls=int(dbutils.widgets.get("max_calls")))
alignment

# COMMAND ----------

# MAGIC %md
# MAGIC ## 2. Register
# MAGIC `alignment.judge` is the new judge for `adopt` and `try`, and otherwise the old one. In a
# MAGIC scheduled job, use `register(require="better")`, which takes only a proved gain.
# MAGIC Monitoring runs the latest version, so registering puts it into service. If the workspace
# MAGIC refuses a second version, the error names the run that keeps the new prompt.

# COMMAND ----------

aligned = alignment.register() if dbutils.widgets.get("register") == "yes" else alignment.judge

# COMMAND ----------

# MAGIC %md
# MAGIC ## 3. Compare the two
# MAGIC A judge is never graded on traces that it learned from. Until there are newer labels, the
# MAGIC comparison uses the alignment's held-out verdicts, and says so.

# COMMAND ----------

comparison = jk.compare(judge, aligned, labels)
comparison

# COMMAND ----------

# MAGIC %md
# MAGIC ## 4. Kappa by version and date

# COMMAND ----------

history = jk.history(name)
history

# COMMAND ----------

display(history.to_frame())
