module github.com/foldmcp/fold/e2e

go 1.26

require github.com/foldmcp/fold v0.0.0

replace github.com/foldmcp/fold => ../
