# All 300 cases, 10 times each. Replace the arms, and look at `flowassay run --dry-run` first.
name: agents
kind: agent
about: The cases come from model-written templates, filled with fake data.
cases: cases.jsonl
arms:
  full-history: &model {model: openai/gpt-4o-mini}
  last-3-turns: {<<: *model, memory: last}
  stated-facts: {<<: *model, memory: facts}
