"""Streaming tool loops on the official SDKs. Each answers every call with `run(input)` and returns the last text."""

import json

import anthropic
import openai

TASK = {"role": "user", "content": "Do the task."}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


def messages_agent(url, run):
    messages = [TASK]
    settings = {"model": "claude-opus-5-6", "max_tokens": 1000, "tools": [{"name": "Bash", "input_schema": SCHEMA}]}
    with anthropic.Anthropic(base_url=url, api_key="invented", max_retries=0) as client:
        while True:
            with client.messages.stream(messages=messages, cache_control={"type": "ephemeral"}, **settings) as stream:
                reply = stream.get_final_message()
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                return reply.content[-1].text
            results = [{"type": "tool_result", "tool_use_id": call.id, "content": run(call.input)} for call in calls]
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def responses_agent(url, run):
    items, tools = [TASK], [{"type": "function", "name": "Bash", "parameters": SCHEMA}]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="invented", max_retries=0) as client:
        while True:
            with client.responses.stream(model="gpt-6.3-astra", input=items, tools=tools, store=False) as stream:
                reply = stream.get_final_response()
            calls = [item for item in reply.output if item.type == "function_call"]
            if not calls:
                return reply.output_text
            items += [item.model_dump(exclude_none=True) for item in reply.output]
            items += [
                {"type": "function_call_output", "call_id": call.call_id, "output": run(json.loads(call.arguments))}
                for call in calls
            ]


def chat_agent(url, run):
    messages, tools = [TASK], [{"type": "function", "function": {"name": "Bash", "parameters": SCHEMA}}]
    settings = {"model": "gpt-6.3-astra", "tools": tools, "stream_options": {"include_usage": True}}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="invented", max_retries=0) as client:
        while True:
            with client.chat.completions.stream(messages=messages, **settings) as stream:
                reply = stream.get_final_completion().choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply.model_dump(exclude_none=True))
            messages += [
                {"role": "tool", "tool_call_id": call.id, "content": run(json.loads(call.function.arguments))}
                for call in reply.tool_calls
            ]


AGENTS = [messages_agent, responses_agent, chat_agent]
