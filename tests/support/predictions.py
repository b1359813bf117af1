"""What `predict` must answer, from transformers."""

import reference
import torch
from materials import tokenizer_of


def user_chats(questions):
    return [[{"role": "user", "content": question}] for question in questions]


def greedy_replies(source, chats, max_new_tokens, model=None):
    """Generates for one chat at a time, so that no padding is involved."""
    model, tokenizer = model or reference.load_model(source), tokenizer_of(source)
    padding_rows = list(range(len(tokenizer), model.config.vocab_size))
    replies = []
    for chat in chats:
        prompt = torch.tensor([tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)])
        ids = model.eval().generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            max_new_tokens=max_new_tokens,
            suppress_tokens=padding_rows,
            pad_token_id=0,
        )[0, prompt.shape[1] :]
        replies.append(tokenizer.decode([token for token in ids.tolist() if token != tokenizer.eos_token_id]))
    return replies
