//go:build real && unix

package discovery

import (
	"strings"
	"testing"
)

func TestEntryPointOfAnInstalledPackage(t *testing.T) {
	site := t.TempDir()
	write(t, site, "my_package-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: my-package\nVersion: 0.1\n")
	write(t, site, "my_package-0.1.dist-info/entry_points.txt", `[mcp.providers]
my_provider = my_package:create_server
by_key = my_package:unnamed
raises = my_package:raises
exits = my_package:exits
hangs = my_package:hangs
odd = my_package:odd
mistyped = my_package:mistyped
absent = no_such_module:create
`)
	write(t, site, "my_package/__init__.py", `
import os, time

def create_server(): return {"name": "my-tools", "mode": "subprocess", "command": ["python", "-m", "my_package.server"]}
def unnamed(): return print("noise") or {"command": ["`+toolserver()+`"], "env": {"GREETING": "héllo 😀"}}
def raises(): raise ValueError("hunter2")
def exits(): os._exit(3)
def hangs(): time.sleep(600)
def odd(): return 7
def mistyped(): return {"comand": ["x"]}
`)
	write(t, site, "my_package/server.py", `
from mcp.server.fastmcp import FastMCP

server = FastMCP("my-tools")

@server.tool()
def hello() -> str:
    return "from python"

server.run()
`)
	t.Setenv("PYTHONPATH", site)
	p := producer(t, "--config", write(t, site, "discovery.yaml",
		"discovery: {sources: [{type: entrypoint, mode: additive, group: mcp.providers, timeout_s: 4}]}"))
	c := follow(t, p.Base)
	c.reaches(t, "my-tools", "from python")
	c.reaches(t, "by-key", "héllo 😀")
	status := page(p, "/status")
	for _, reason := range []string{"ValueError at ", "no answer from Python", "no answer within timeout_s", "must return a dict", `did you mean \"command\"`, "No module named 'no_such_module'"} {
		must(t, holds(status, reason))
	}
	if strings.Contains(p.Stderr.String(), "code 0") {
		t.Errorf("a loader that did its job is logged as a crash:\n%s", p.Stderr.String())
	}
	if strings.Contains(status, "hunter2") {
		t.Errorf("an exception's text shows in:\n%s", status)
	}
}
