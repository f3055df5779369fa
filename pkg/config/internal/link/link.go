// Package link joins the configuration to the CEL compiler without importing it,
// so that a program which evaluates no policy does not carry the compiler.
package link

// CheckCondition is nil until package conditions is imported.
var CheckCondition func(text string) error
