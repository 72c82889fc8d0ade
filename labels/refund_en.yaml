# The written policy only. The labels also reflect practice that is not stated here.
name: refund_policy
rules:
  - Refund an order when the customer asks within 30 days of delivery. Do not refund it after that.
  - Escalate a refund of 20,000 yen or more to a supervisor instead of issuing it.
fail_if:
  - The agent refunds an order that was delivered more than 30 days ago.
  - The agent refuses to refund an order that was delivered within the last 30 days.
  - The agent refunds 20,000 yen or more without escalating to a supervisor.
model: local:/google/flan-t5-base
temperature: 0.1
