//nolint:staticcheck // Roots, sampling and logging are deprecated, and a gateway still carries them.
package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Tool returns the text of its result.
type Tool func(context.Context, *mcp.CallToolRequest) (string, error)

var anyObject = json.RawMessage(`{"type":"object"}`)

// AddTool adds a tool whose result is the fixture's name, a space and what run returns.
func (f *Fixture) AddTool(name string, run Tool) { f.add(name, anyObject, f.texted(run)) }

func (f *Fixture) add(name string, schema json.RawMessage, h mcp.ToolHandler) {
	f.MCP.AddTool(&mcp.Tool{Name: name, InputSchema: schema}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		f.Events.Add("call " + name)
		return h(ctx, r)
	})
}

func (f *Fixture) texted(run Tool) mcp.ToolHandler {
	return func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text, err := run(ctx, r)
		if err != nil {
			return nil, err
		}
		return f.text(text), nil
	}
}

func (f *Fixture) text(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: f.Name + " " + text}}}
}

// addTools adds echo, fail, refuse, structured, region, progress, log, hang, and the tools
// that ask the client: sample, form, url, roots and interview.
func (f *Fixture) addTools() {
	f.AddTool("echo", func(_ context.Context, r *mcp.CallToolRequest) (string, error) {
		return JSON(r.Params.Arguments).Text("text"), nil
	})
	f.add("fail", anyObject, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := f.text("failed")
		result.IsError = true
		return result, nil
	})
	f.AddTool("refuse", func(context.Context, *mcp.CallToolRequest) (string, error) {
		return "", &jsonrpc.Error{Code: 4711, Message: "refused", Data: json.RawMessage(`{"why":"asked to"}`)}
	})
	f.add("structured", anyObject, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := f.text("structured")
		result.StructuredContent = json.RawMessage(JSON(r.Params.Arguments).Get("value"))
		return result, nil
	})
	f.add("region", json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`),
		f.texted(func(_ context.Context, r *mcp.CallToolRequest) (string, error) {
			return r.Extra.Header.Get("Mcp-Name") + "|" + r.Extra.Header.Get("Mcp-Param-Region"), nil
		}))
	f.AddTool("progress", func(ctx context.Context, r *mcp.CallToolRequest) (string, error) {
		for step := range 3 {
			_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: float64(step + 1), Total: 3})
		}
		return "done", nil
	})
	f.AddTool("log", func(ctx context.Context, r *mcp.CallToolRequest) (string, error) {
		for _, level := range []mcp.LoggingLevel{"debug", "info", "error"} {
			_ = r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: level, Data: JSON(r.Params.Arguments).Text("text")})
		}
		return "done", nil
	})
	f.AddTool("hang", func(ctx context.Context, _ *mcp.CallToolRequest) (string, error) {
		<-ctx.Done()
		f.Events.Add("cancelled")
		return "", ctx.Err()
	})

	sample := &mcp.CreateMessageParams{MaxTokens: 9, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "a poem"}}}}
	form := func(message string) *mcp.ElicitParams {
		return &mcp.ElicitParams{Message: message, RequestedSchema: json.RawMessage(`{"type":"object","properties":{"answer":{"type":"string"}}}`)}
	}
	f.addAsking("sample", sample)
	f.addAsking("form", form("name?"))
	f.addAsking("url", &mcp.ElicitParams{Mode: "url", Message: "sign in", URL: "https://login.example.com/", ElicitationID: Pick(f.revision, "e1", "")})
	f.addAsking("roots", &mcp.ListRootsParams{})
	f.addAsking("interview", form("first?"), sample, form("last?"))
}

// addAsking adds a tool that asks one question a round, in its era's way, and returns the answers.
func (f *Fixture) addAsking(name string, questions ...mcp.InputRequest) {
	if f.revision < Stateless {
		f.AddTool(name, func(ctx context.Context, r *mcp.CallToolRequest) (string, error) {
			var answers []string
			for _, question := range questions {
				answer, err := ask(ctx, r.Session, question)
				if err != nil {
					return "", err
				}
				answers = append(answers, describe(answer))
			}
			return strings.Join(answers, "|"), nil
		})
		return
	}
	f.add(name, anyObject, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answers := strings.Split(r.Params.RequestState, "|")[1:]
		if answer, ok := r.Params.InputResponses["question"]; ok {
			answers = append(answers, describe(answer))
		}
		if len(answers) == len(questions) {
			return f.text(strings.Join(answers, "|")), nil
		}
		return &mcp.CallToolResult{
			InputRequests: mcp.InputRequestMap{"question": questions[len(answers)]},
			RequestState:  strings.Join(append([]string{"state"}, answers...), "|"),
		}, nil
	})
}

func ask(ctx context.Context, session *mcp.ServerSession, question mcp.InputRequest) (mcp.InputResponse, error) {
	switch q := question.(type) {
	case *mcp.ElicitParams:
		return session.Elicit(ctx, q)
	case *mcp.CreateMessageParams:
		return session.CreateMessage(ctx, q)
	}
	return session.ListRoots(ctx, nil)
}

func describe(answer mcp.InputResponse) string {
	text, _ := json.Marshal(answer) // it was decoded a moment ago
	j := JSON(text)
	return j.Text("action") + j.Text("content", "answer") + j.Text("content", "text") + j.Text("roots", "0", "uri")
}

func (f *Fixture) notFound(uri string) error {
	return &jsonrpc.Error{Code: Pick[int64](f.revision, -32002, -32602), Message: "Resource not found", Data: fmt.Appendf(nil, `{"uri":%s}`, Quote(uri))}
}
