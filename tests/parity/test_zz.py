import json,pytest,shutil
from test_export_gguf import *
@pytest.mark.parametrize("t",["qwen2_5","qwen3","qwen3_instruct_2507","llama3_1","llama3_2","llama3","mistral","mistral_7b_v0_3","mistral_nemo","deepseek_r1_distill","smollm2","tinyllama"])
def test_real_templates(t,ollama_server,tmp_path):
    source = write_case("qwen2", tmp_path / "model")
    shutil.copy(f"/tmp/w/x-export/trl/trl/chat_templates/{t}.jinja",source/"chat_template.jinja")
    r=export(source, tmp_path / "t.gguf"); ollama_server.create(t,r["files"][1])
    tools="tools" in ollama_server.ask("/api/show", model=t)["capabilities"]
    tok=AutoTokenizer.from_pretrained(source); log=open("/tmp/w/x-export/real.log","a")
    print(t,tools,[n[:50] for n in r["notices"]],file=log)
    c=lambda s:"".join(s.split())
    n=0
    for chat in CHATS+(TOOL_CHATS if tools else []):
        for tl in ([None,[tool("a"),tool("b")]] if tools else [None]):
            try: e=tok.apply_chat_template(chat,tools=tl,add_generation_prompt=True,tokenize=False)
            except Exception as x: continue
            a=ollama_server.render(t,chat,tools=tl); n+=1
            if (c(a)!=c(e)) if (tl or chat in TOOL_CHATS) else a!=e: print("  DIFF",repr(a[-300:]),repr(e[-300:]),sep="\n   ",file=log)
    print("  compared",n,file=log)
