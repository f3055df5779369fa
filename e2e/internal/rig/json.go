package rig

import (
	"encoding/json"
	"strconv"
	"strings"
)

// JSON is the text of a value, exactly as it was sent. The empty string is an absent value.
type JSON string

// Quote returns s as a JSON string.
func Quote(s string) JSON {
	text, _ := json.Marshal(s) // a string always encodes
	return JSON(text)
}

// Get follows member names and array indexes.
func (j JSON) Get(path ...string) JSON {
	for _, step := range path {
		items := j.Items()
		if i, err := strconv.Atoi(step); err == nil && i < len(items) {
			j = items[i]
		} else {
			j = j.Members()[step]
		}
	}
	return j
}

// Text returns the string at path, decoded, or "" if there is none.
func (j JSON) Text(path ...string) (s string) {
	_ = json.Unmarshal([]byte(j.Get(path...)), &s)
	return s
}

// Int returns the integer at path, or 0 if there is none.
func (j JSON) Int(path ...string) int {
	n, _ := strconv.Atoi(string(j.Get(path...)))
	return n
}

// Items returns the elements of an array.
func (j JSON) Items() (items []JSON) {
	_ = json.Unmarshal([]byte(j), &items)
	return items
}

// Members returns the members of an object.
func (j JSON) Members() (members map[string]JSON) {
	_ = json.Unmarshal([]byte(j), &members)
	return members
}

// Each returns the string at path in each element of an array.
func (j JSON) Each(path ...string) (texts []string) {
	for _, item := range j.Items() {
		texts = append(texts, item.Text(path...))
	}
	return texts
}

// With returns an object with members, such as `"a":1,"b":2`, put first. An absent object counts as empty.
func (j JSON) With(members JSON) JSON {
	switch {
	case members == "":
		return j
	case len(j.Members()) == 0:
		return "{" + members + "}"
	}
	return "{" + members + "," + JSON(strings.TrimSpace(string(j)))[1:]
}

// UnmarshalJSON keeps the text.
func (j *JSON) UnmarshalJSON(text []byte) error {
	*j = JSON(text)
	return nil
}

// Request returns a JSON-RPC request, or a notification if id is absent. params may be absent.
func Request(id JSON, method string, params JSON) JSON {
	message := JSON(`{"jsonrpc":"2.0",`)
	if id != "" {
		message += `"id":` + id + ","
	}
	message += `"method":` + Quote(method)
	if params != "" {
		message += `,"params":` + params
	}
	return message + "}"
}

// Response returns a JSON-RPC response with a result.
func Response(id, result JSON) JSON {
	return `{"jsonrpc":"2.0","id":` + id + `,"result":` + result + "}"
}

// TextResult returns a tool's result with one piece of text.
func TextResult(text string) JSON {
	return `{"content":[{"type":"text","text":` + Quote(text) + "}]}"
}
