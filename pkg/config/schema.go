package config

import _ "embed"

// Schema is the document's JSON Schema. It covers structure; rules across fields are [Config.Validate]'s.
//
//go:embed fold.config.schema.json
var Schema []byte
