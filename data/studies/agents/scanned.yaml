# The contract cases as scanned PDFs. Each arm needs a model that takes PDFs.
name: scanned-contracts
kind: agent
about: The contracts are generated pages with fake data, from model-written templates. The handwriting is imitated.
cases: scanned.jsonl
time_limit: 60
arms:
  small: {model: openai/gpt-4o-mini}
  large: {model: openai/gpt-4o}
