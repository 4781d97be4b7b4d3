// The TypeScript MCP SDK as a client of the gateway at the URL that is its argument. It prints what it saw.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const client = new Client({ name: "tester", version: "1" });
/** @type {string[]} */
const errors = [];
client.onerror = (error) => errors.push(error.message);
await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2])));

const { tools } = await client.listTools();
const hints = tools.find((tool) => tool.name === "shop__count").annotations;
const unknown = await client.callTool({ name: "shop__absent", arguments: {} }).catch((error) => error.code);

// The call waits for approval, and is canceled as soon as the gateway says so.
const cancel = new AbortController();
const options = { signal: cancel.signal, onprogress: () => cancel.abort() };
await client.callTool({ name: "shop__order", arguments: {} }, undefined, options).catch(() => {});

const stock = await client.callTool({ name: "shop__stock", arguments: {} });
console.log(JSON.stringify({ hints, unknown, stock: stock.structuredContent, errors }));
await client.close();
