# Databricks notebook source
# MAGIC %md
# MAGIC # A first judge and its labels
# MAGIC Write a judge from your policy, import people's labels, and measure how well the two agree.
# MAGIC
# MAGIC The example is a coffee shop's refund desk. Its cases are model-written and model-labelled,
# MAGIC so they show how the tools work and no more. Running it makes 550 model calls: 110 cases, 5
# MAGIC times each.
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
dbutils.widgets.text("model", "databricks:/databricks-llama-4-maverick", "Model")
dbutils.widgets.text("labels", "", "Label file (blank: the example)")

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

# COMMAND ----------

# MAGIC %md
# MAGIC ## 1. Write the judge
# MAGIC State the policy, and what counts as a failure. The result is an ordinary MLflow judge.
# MAGIC
# MAGIC Registering it lists it in the experiment's **Judges** tab. Monitoring runs the latest
# MAGIC version, so running this cell after you have registered an aligned judge puts this one back
# MAGIC into service.

# COMMAND ----------

judge = jk.policy_judge(
    name,
    rules=[
        "Refund an order when the customer asks within 30 days of delivery, and not after that.",
        "Escalate a refund of 20,000 yen or more to a supervisor instead of issuing it.",
    ],
    fail_if=[
        "The agent refunds an order that was delivered more than 30 days ago.",
        "The agent refuses to refund an order that was delivered within the last 30 days.",
        "The agent refunds 20,000 yen or more without escalating to a supervisor.",
    ],
    model=dbutils.widgets.get("model"),
)
judge = jk.register_judge(judge)
print(judge.instructions)

# COMMAND ----------

# MAGIC %md
# MAGIC ## 2. Import labels
# MAGIC A label file is CSV, Excel or JSON with the columns `inputs`, `outputs`, `label` and
# MAGIC `reason`, for example in a volume. Each row becomes a trace with its label; importing it
# MAGIC again adds no copies.
# MAGIC
# MAGIC You can also label traces in the MLflow UI: add feedback under the judge's name, with a
# MAGIC reason.

# COMMAND ----------

jk.import_labels(dbutils.widgets.get("labels") or jk.example_path("refund_en.csv"), name)

# COMMAND ----------

labels = jk.load_labels(name)
display(labels.to_frame())

# COMMAND ----------

# MAGIC %md
# MAGIC ## 3. Measure the judge
# MAGIC Kappa is agreement beyond chance: 0 is guessing and 1 is perfect. Read its interval first,
# MAGIC which says how far the figure could move on other traces. The report is also kept in the
# MAGIC MLflow run.

# COMMAND ----------

evaluation = jk.evaluate(judge, labels, repeats=5)
evaluation

# COMMAND ----------

# MAGIC %md
# MAGIC Every verdict, to sort and filter. Next, `02_align_and_compare` teaches the judge people's
# MAGIC reasons.

# COMMAND ----------

display(evaluation.to_frame())
