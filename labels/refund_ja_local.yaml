# refund_ja.yaml の方針を、デモの小さなローカルモデル向けに書き直したものです。
name: refund_policy_ja
# このモデルは日数を数えられないため、返信に書かれている内容だけを述べます。
fail_if:
  - 担当者は、30日の期限を過ぎていると述べたうえで返金している。
  - 担当者は、返金には一切応じないと述べている。
  - 担当者が、20,000円以上の返金を責任者に引き継がずに行っている。
# 問い合わせも読ませると、2倍近い時間がかかります。
fields: [outputs]
model: local:/MoritzLaurer/mDeBERTa-v3-base-mnli-xnli
temperature: 0.2
