name: labels
kind: extraction
cases: cases.csv
schema: schema.json
prompt: prompt.md
repeats: 1
scorers: [scorers.py:judged]
arms:
  repairing: {model: openai/m, repairs: 1, price: {input: 1, output: 2}}
