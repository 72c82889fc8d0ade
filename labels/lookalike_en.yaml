name: lookalike
rules:
  - The answer must agree with the reference answer in every detail. Different wording is fine.
  - One wrong detail fails the answer, even when the rest is right.
fail_if:
  - The answer contradicts the reference.
  - The answer gives a number, time or name that differs from the reference.
fields: [inputs, outputs, expectations]
# This is a second download, of 1 GB. The demo's model passes nearly all of these answers.
model: local:/google/flan-t5-base
