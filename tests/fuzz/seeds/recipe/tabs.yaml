format: 1
model:
	source: "a/b"
	lora: {rank: 4, targets: [q_proj]}
data:
	train: &rows [a.jsonl, ~/b]
	validation: *rows
	columns: {prompt: q}
	skip_steps: 1-3
schedule: {type: piecewise, boundaries: [2], values: [1e-5, 2]}
generate.prompts:
	- |
		two
		lines
---
