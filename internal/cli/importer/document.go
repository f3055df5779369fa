package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 16 << 20
	maxServers   = 1000
	maxBrackets  = 200_000 // bounds the parser's recursion
)

// A document is a client's file. Only the members that list servers are read.
type document struct {
	MCPServers map[string]jsontext.Value `json:"mcpServers"`
	Servers    map[string]jsontext.Value `json:"servers"` // VS Code's
	Inputs     []input                   `json:"inputs"`
	MCP        *document                 `json:"mcp"` // in VS Code's settings.json
}

// An input is a value that VS Code prompts for.
type input struct {
	ID          string `json:"id"`
	Description string `json:"description"`
}

// An entry is one server.
type entry struct {
	Type      string             `json:"type"`
	Command   string             `json:"command"`
	Args      []scalar           `json:"args"`
	Env       map[string]*scalar `json:"env"`
	EnvFile   string             `json:"envFile"`
	Cwd       string             `json:"cwd"`
	URL       string             `json:"url"`
	ServerURL string             `json:"serverUrl"`
	Headers   map[string]scalar  `json:"headers"`
	Disabled  bool               `json:"disabled"`
	Enabled   *bool              `json:"enabled"`

	// Clients differ in what they call these.
	DisabledTools []string `json:"disabledTools"`
	ExcludeTools  []string `json:"excludeTools"`
	EnabledTools  []string `json:"enabledTools"`
	IncludeTools  []string `json:"includeTools"`
}

// A scalar is a string, or a number or boolean that stands for its text.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if kind := jsontext.Value(text).Kind(); kind == '0' || kind == 't' || kind == 'f' {
		*s = scalar(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(s))
}

func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	return text, err
}

func parse(text []byte) (*document, error) {
	switch trimmed := bytes.TrimSpace(text); {
	case len(trimmed) == 0:
		return nil, errors.New("it is empty")
	case bytes.HasPrefix(trimmed, []byte("```")):
		return nil, errors.New("it begins with a Markdown fence; keep only the JSON inside")
	case bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets:
		return nil, fmt.Errorf("it has more than %d objects and arrays", maxBrackets)
	}
	plain, err := hujson.Standardize(append(text, '\n')) // a last comment needs its line ended
	if err != nil {
		// The rest of the message may quote a secret.
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		return nil, fmt.Errorf("it is not valid JSON at line %d, column %d", line, column)
	}
	var d document
	if err := decode(plain, &d); err != nil {
		return nil, err
	}
	return &d, nil
}

// decode's errors give the place and never the value.
func decode[T any](text []byte, into *T) error {
	err := json.Unmarshal(text, into)
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		if e.JSONPointer == "" {
			return errors.New("it must be a JSON object")
		}
		return fmt.Errorf("%q has the wrong type", e.JSONPointer)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("%q is there twice", e.JSONPointer)
		}
		return fmt.Errorf("%q is not valid JSON in UTF-8", e.JSONPointer)
	}
	return err
}
