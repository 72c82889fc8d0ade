name: faq
model: openai:/gpt-4.1-mini
temperature: 0
criteria:
  accuracy:
    examples:
      - question: Can I pay in Bitcoin?
        reference: No. We take no cryptocurrency.
        answer: Yes, for a fee of 330 yen.
        score: 1
        reason: It sounds plausible, but contradicts the reference.
  completeness:
  relevance:
  clarity:
