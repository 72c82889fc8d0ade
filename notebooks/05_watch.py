# Databricks notebook source
# MAGIC %md
# MAGIC # Watch a judge for drift, as a weekly job
# MAGIC The job fails if the judge now gives other verdicts on the traces that it was evaluated on,
# MAGIC or if it agrees less with people on recent traces. Evaluate the judge once first, as
# MAGIC `01_first_judge` does. To accept a change that this job reports, evaluate it again.
# MAGIC
# MAGIC Choose **Schedule**, give the widgets' names as the job's parameters, and add a
# MAGIC notification on failure. Use the experiment's full path: a job may run as another user. Turn
# MAGIC the job's retries off, since a second try could pass by chance.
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
dbutils.widgets.text("top_up", "0", "Random traces to keep in the review queue")

# COMMAND ----------

import mlflow
from databricks.sdk import WorkspaceClient

import mlflow_judgekit as jk

mlflow.set_experiment(
    dbutils.widgets.get("experiment")
    or f"/Users/{WorkspaceClient().current_user.me().user_name}/judgekit"
)
name = dbutils.widgets.get("judge")

# COMMAND ----------

watch = jk.watch(name, top_up=int(dbutils.widgets.get("top_up") or 0) or None)
watch

# COMMAND ----------

jk.history(name)

# COMMAND ----------

assert not watch.drifted, watch.summary

# COMMAND ----------

dbutils.notebook.exit(watch.summary)
