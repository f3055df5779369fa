const assert = require("node:assert/strict");
const { after, before, describe, it } = require("node:test");
const { connect } = require("./client.cjs");

let client;
before(async () => (client = await connect()));
after(() => client.close());

for (const [namespace, transport] of Object.entries({ stdio: "stdio", http: "streamable-http", sse: "sse" })) {
  describe(transport, { timeout: 90_000 }, () => {
    const named = (name) => `${namespace}__${name}`;

    it("lists its tools", async () => {
      const names = (await client.listTools()).tools.map((tool) => tool.name).filter((name) => name.startsWith(named("")));
      assert.deepEqual(names.sort(), ["acknowledge", "add", "count", "fail", "interview"].map(named));
    });

    it("returns structured content and tool errors", async () => {
      assert.deepEqual((await client.call(named("add"), { a: 2, b: 3 })).structuredContent, { result: 5 });
      const failed = await client.call(named("fail"));
      assert.ok(failed.isError);
      assert.match(failed.content[0].text, /out of order/);
    });

    it("reports progress", async () => {
      const steps = [];
      const last = Promise.withResolvers();
      const counted = client.text(named("count"), {}, { onprogress: (p) => steps.push(p.progress) === 2 && last.resolve() });
      await Promise.race([last.promise, counted]);
      await client.call(named("acknowledge"));
      assert.equal(await counted, "counted");
      assert.deepEqual(steps, [1, 2]);
    });

    it("elicits and then samples in one call", async () => {
      assert.equal(await client.text(named("interview")), "sampled: Zoë");
    });

    it("serves a prompt, and a template that the others have too", async () => {
      const prompt = await client.getPrompt({ name: named("greet"), arguments: { name: "Zoë" } });
      assert.equal(prompt.messages[0].content.text, `Greet Zoë over ${transport}`);
      const { contents } = await client.readResource({ uri: `fold://${namespace}/python://note/hello` });
      assert.equal(contents[0].text, `hello over ${transport}`);
    });
  });
}
