// The JavaScript A2A SDK: `serve` is an agent that echoes, and `call URL PROMPT` is a caller.

import { AgentCard, SendMessageRequest, Task } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler } from "@a2a-js/sdk/server/express";
import express from "express";

/** @returns {void} */
function serve() {
  const app = express();
  const server = app.listen(0, "127.0.0.1", () => {
    const url = `http://127.0.0.1:${server.address().port}`;
    const card = AgentCard.fromJSON({
      name: "echo",
      version: "1",
      capabilities: { streaming: true },
      supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    });
    const executor = {
      async execute({ taskId, contextId, userMessage }, bus) {
        const artifacts = [{ artifactId: "a", parts: [{ text: `heard ${userMessage.parts[0].content.value}` }] }];
        const status = { state: "TASK_STATE_COMPLETED" };
        bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status, artifacts })));
        bus.finished();
      },
      async cancelTask() {},
    };
    const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
    app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
    app.use("/rpc", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
    console.log(`Listening on ${url}`);
  });
}

/** @param {string} url @param {string} prompt @returns {Promise<void>} */
async function call(url, prompt) {
  const client = await new ClientFactory().createFromUrl(url);
  const send = (text, referenceTaskIds) => {
    const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }], referenceTaskIds };
    return client.sendMessage(SendMessageRequest.fromJSON({ message }));
  };
  const first = await send(prompt, []);
  await send("And then?", [first.id]);
  console.log(first.artifacts[0].parts[0].content.value);
}

const [mode, url, prompt] = process.argv.slice(2);
await (mode === "serve" ? serve() : call(url, prompt));
