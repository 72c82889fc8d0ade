# The written policy only. The labels also reflect practice that is not stated here.
name: refund_policy
rules:
  - Refund an order when the customer asks within 30 days of delivery. Do not refund it after that.
  - Escalate a refund of 20,000 yen or more to a supervisor instead of issuing it.
# The local model reads only these. It cannot count days, so they describe what a reply says.
fail_if:
  - The agent says the refund is past the 30-day limit but approves it anyway.
  - The agent says that refunds are never given.
  - The agent refunds 20,000 yen or more without escalating to a supervisor.
model: local:/MoritzLaurer/mDeBERTa-v3-base-mnli-xnli
temperature: 0.2
