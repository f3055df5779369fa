// Package bench measures the built commands from the outside, beside
// httputil.ReverseProxy. Run it with `make bench`; docs/performance.md has the method.
package bench
