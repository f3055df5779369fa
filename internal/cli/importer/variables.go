package importer

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Variable is one that fold or fold-discovery needs in its environment.
type Variable struct {
	Name string `json:"name"`
	From string `json:"from"` // where its value is to be had

	value     string // empty if the file does not hold it
	inherited bool   // the client has it under the same name
}

// Secrets returns a shell script that sets the variables whose values the file holds.
func (p *Plan) Secrets() string {
	var b strings.Builder
	for _, v := range p.Variables {
		if v.value != "" {
			fmt.Fprintf(&b, "export %s=%s\n", v.Name, Quote(v.value))
		} else {
			fmt.Fprintf(&b, "# export %s=\n", v.Name)
		}
	}
	return b.String()
}

var shellSafe = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// Quote makes text one word for a POSIX shell.
func Quote(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// A piece of a value is either text or a variable.
type piece struct{ text, variable string }

// A value is what a string of the file comes to at run time.
type value []piece

// literal returns the text around the variables, and whether that is all there is.
func (v value) literal() (text string, whole bool) {
	for _, p := range v {
		text += p.text
	}
	return text, !slices.ContainsFunc(v, func(p piece) bool { return p.variable != "" })
}

func (v value) shellWord() string {
	word := ""
	for _, p := range v {
		if p.variable != "" {
			word += `"$` + p.variable + `"`
		} else {
			word += Quote(p.text)
		}
	}
	return cmp.Or(word, "''")
}

var (
	placeholder  = regexp.MustCompile(`\$\{([^{}]*)\}`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	notInName    = regexp.MustCompile(`\W+`)
)

// expand fills in the placeholders that are known now, and makes variables of the others.
func (s *server) expand(text string) (v value, err error) {
	add := func(p piece) {
		if last := len(v) - 1; last >= 0 && p.variable+v[last].variable == "" {
			v[last].text += p.text
		} else if p != (piece{}) {
			v = append(v, p)
		}
	}
	from := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		p, err := s.resolve(text[at[2]:at[3]])
		if err != nil {
			return nil, err
		}
		add(piece{text: text[from:at[0]]})
		add(p)
		from = at[1]
	}
	add(piece{text: text[from:]})
	return v, nil
}

func (s *server) resolve(inside string) (piece, error) {
	switch inside {
	case "workspaceFolder", "workspaceRoot":
		return piece{text: s.workspace}, nil
	case "workspaceFolderBasename":
		return piece{text: filepath.Base(s.workspace)}, nil
	case "pathSeparator", "/":
		return piece{text: string(filepath.Separator)}, nil
	case "userHome":
		home, err := os.UserHomeDir()
		return piece{text: home}, err
	}
	if id, ok := strings.CutPrefix(inside, "input:"); ok {
		return s.need(Variable{From: strings.TrimSuffix(fmt.Sprintf("the input %q: %s", id, s.inputs[id]), ": ")}, upper(id)), nil
	}
	name, _, hasDefault := strings.Cut(strings.TrimPrefix(inside, "env:"), ":-")
	if !variableName.MatchString(name) {
		kind, _, _ := strings.Cut(inside, ":")
		return piece{}, fmt.Errorf("only the client can fill in its ${%.20s…} placeholder", kind)
	}
	// A program may expand its own environment, as mcp-remote does to keep a header out of the process list.
	if own := s.Env[name]; own != nil && name == inside && !strings.Contains(string(*own), "${"+name) {
		return piece{text: "${" + name + "}"}, nil
	}
	v := Variable{Name: name, From: name + " of the client's environment", inherited: true}
	if hasDefault {
		v.From += ", or the default in " + s.name
	}
	if other, taken := s.find(name); taken && !other.inherited {
		v.inherited = false
		return s.need(v, name), nil
	}
	return s.use(v), nil
}

// hide returns a variable to stand for a secret that the file holds at the given place.
func (s *server) hide(secret, place, name string) piece {
	return s.need(Variable{From: s.name + ": " + place, value: secret}, name)
}

// reserved are the names that fold, its launchers or a shell would act on, if a secret were exported under one.
var reserved = regexp.MustCompile(`(?i)^(REDIS_URL|(FOLD|LD|DYLD|LC|XDG|DOCKER|SSL|OTEL)_.*|PATH|HOME|USER|LOGNAME|SHELL|LANG|IFS|PWD|UID|ENV|BASH_ENV|NODE_.*|.*_PROXY|TMPDIR|TEMP|TMP)$`)

// need gives v the name that it wants, unless that has another meaning.
func (s *server) need(v Variable, want string) piece {
	for n := 0; ; n++ {
		if v.Name = want; n == 1 {
			v.Name = upper(s.id + "_" + want)
		} else if n > 1 {
			n = max(n, s.numbered[want])
			s.numbered[want] = n
			v.Name = upper(fmt.Sprint("mcp_", s.id, "_", want, "_", n))
		}
		other, taken := s.find(v.Name)
		same := other.value == v.value && (v.value != "" || other.From == v.From)
		if variableName.MatchString(v.Name) && !reserved.MatchString(v.Name) && (!taken || same) {
			return s.use(v)
		}
	}
}

func (s *server) use(v Variable) piece {
	if _, known := s.needed[v.Name]; !known {
		s.needs, s.needed[v.Name] = append(s.needs, v), v
	}
	return piece{variable: v.Name}
}

func (s *server) find(name string) (Variable, bool) {
	if v, ok := s.needed[name]; ok {
		return v, true
	}
	v, ok := s.variables[name]
	return v, ok
}

func upper(text string) string {
	return strings.Trim(strings.ToUpper(notInName.ReplaceAllString(text, "_")), "_")
}
