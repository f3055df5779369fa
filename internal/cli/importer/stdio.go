package importer

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"go.yaml.in/yaml/v3"
)

// A provider is a provider file.
type provider struct {
	Name       string `yaml:"name"`
	Mode       string `yaml:"mode"`
	Connection struct {
		Command string             `yaml:"command"`
		Args    []string           `yaml:"args,omitempty"`
		Cwd     string             `yaml:"cwd,omitempty"`
		Env     map[string]*string `yaml:"env,omitempty"` // nil is passed on
	} `yaml:"connection"`
	Upstream struct {
		Tools struct {
			Include []string `yaml:"include,omitempty"`
			Exclude []string `yaml:"exclude,omitempty"`
		} `yaml:"tools,omitempty"`
	} `yaml:"upstream,omitempty"`
}

func (s *server) addProvider() (err error) {
	p := provider{Name: s.id, Mode: "subprocess"}
	if t := s.tools; t != nil {
		p.Upstream.Tools.Include, p.Upstream.Tools.Exclude = t.Include, t.Exclude
	}
	c := &p.Connection
	if c.Cwd, err = s.path("cwd", s.Cwd); err != nil {
		return err
	} else if c.Cwd == "" && s.project {
		c.Cwd = s.workspace
	}
	argv, err := s.arguments()
	if err != nil {
		return err
	}
	env, err := s.environment()
	if err != nil {
		return err
	}

	// A provider file passes a variable on under its own name. Anything else takes a shell.
	var script []string
	c.Env = map[string]*string{}
	for _, v := range s.needs {
		c.Env[v.Name] = nil
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		_, passedOn := c.Env[name]
		switch text, whole := env[name].literal(); {
		case name == "" || strings.Contains(name, "="):
			return errors.New("one of its environment variables has no valid name")
		case whole && !passedOn:
			c.Env[name] = &text
		case slices.Equal(env[name], value{{variable: name}}):
		case !variableName.MatchString(name):
			return fmt.Errorf("no shell can set its environment variable %q", name)
		default:
			script = append(script, name+"="+env[name].shellWord())
		}
	}
	needsShell := script != nil
	script = append(script, "exec")
	for _, v := range argv {
		text, whole := v.literal()
		c.Args, script, needsShell = append(c.Args, text), append(script, v.shellWord()), needsShell || !whole
	}
	if needsShell && runtime.GOOS == "windows" {
		return errors.New("it has a secret in an argument, or under a name that is taken, and filling that in needs a POSIX shell")
	} else if needsShell {
		c.Args = []string{"sh", "-c", strings.Join(script, " ")}
	}
	c.Command, c.Args = c.Args[0], c.Args[1:]

	var text strings.Builder
	text.WriteString("# A variable that is null is passed on from the environment of fold-discovery.\n")
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(p), encoder.Close()); err != nil {
		return err
	}
	s.Files = append(s.Files, File{filepath.Join(providersDir, s.id+".yaml"), text.String()})
	return nil
}

func (s *server) path(key, text string) (string, error) {
	v, err := s.expand(text)
	if err != nil || text == "" {
		return "", err
	}
	path, whole := v.literal()
	if !whole {
		return "", fmt.Errorf("its %s has a variable", key)
	}
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(s.workspace, path)
	}
	return path, nil
}

// words returns the command line. Some clients take a whole one as the command.
func (s *server) words() ([]string, error) {
	words := []string{strings.TrimSpace(s.Command)}
	fields := strings.Fields(s.Command)
	if len(fields) == 0 {
		return nil, errors.New("its command is blank")
	}
	if len(fields) > 1 && !strings.ContainsAny(fields[0], `/\$`) {
		if strings.ContainsAny(s.Command, `"'`) {
			return nil, errors.New("its command has quoted arguments; move them to args")
		}
		words = fields
	}
	for _, arg := range s.Args {
		words = append(words, string(arg))
	}
	return words, nil
}

func (s *server) arguments() ([]value, error) {
	words, err := s.words()
	if err != nil {
		return nil, err
	}
	var argv []value
	before := ""
	for i, word := range words {
		v, err := s.expand(word)
		if err != nil {
			return nil, err
		}
		flag, _, hasValue := strings.Cut(word, "=")
		if !hasValue || !variableName.MatchString(notInName.ReplaceAllString(flag, "_")) || !strings.HasPrefix(flag, "-") && before != "-e" && before != "--env" {
			flag, hasValue = before, false
		}
		if secretArgument(before, word) {
			name, kept := upper(fmt.Sprint(s.id, "_arg", i)), ""
			if hasValue || strings.HasPrefix(flag, "--") {
				name = upper(s.id + "_" + strings.TrimLeft(flag, "-"))
			}
			if hasValue {
				kept = flag + "="
			}
			v = s.hideText(v, kept, fmt.Sprint("argument ", i), name)
		}
		argv, before = append(argv, v), word
	}
	return argv, nil
}

// hideText puts a variable in place of each piece of text, after a prefix that is kept.
func (s *server) hideText(v value, kept, place, name string) (hidden value) {
	if kept != "" && strings.HasPrefix(v[0].text, kept) {
		hidden, v[0].text = value{{text: kept}}, v[0].text[len(kept):]
		place += ", after " + kept
	}
	if len(v) > 1 {
		place += ", the text beside a placeholder"
	}
	for _, p := range v {
		if p.text != "" {
			p = s.hide(p.text, place, name)
		}
		hidden = append(hidden, p)
	}
	return hidden
}

func (s *server) environment() (map[string]value, error) {
	env := map[string]value{}
	if s.EnvFile != "" {
		path, err := s.path("envFile", s.EnvFile)
		if err != nil {
			return nil, err
		}
		text, err := readText(path)
		if err != nil {
			return nil, fmt.Errorf("envFile: %w", err)
		}
		values, err := godotenv.UnmarshalBytes(text)
		if err != nil { // which may quote a secret
			return nil, fmt.Errorf("its envFile %s does not hold NAME=VALUE lines", path)
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if s.Env[name] != nil && string(*s.Env[name]) != values[name] {
				return nil, fmt.Errorf("its env and its envFile disagree on %q; keep one", name)
			} else if env[name] = nil; values[name] != "" {
				env[name] = value{s.hide(values[name], name+" in "+path, name)}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if s.Env[name] == nil {
			continue
		}
		text := string(*s.Env[name])
		v, err := s.expand(text)
		if err != nil {
			return nil, err
		}
		if secretSetting(name, text) {
			v = s.hideText(v, "", "env "+name, name)
		}
		env[name] = v
	}
	return env, nil
}
