# The written policy of refund_en.yaml, for the demo's small local model.
name: refund_policy
# The model cannot count days, so the statements describe what a reply says.
fail_if:
  - The agent says the refund is past the 30-day limit but approves it anyway.
  - The agent says that refunds are never given.
  - The agent refunds 20,000 yen or more without escalating to a supervisor.
# Reading the question too would take nearly twice as long.
fields: [outputs]
model: local:/MoritzLaurer/mDeBERTa-v3-base-mnli-xnli
temperature: 0.2
