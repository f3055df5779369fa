// Package dockertest runs a Docker daemon for one test, on Linux.
//
// The test calls Isolate unless it is Isolated already, and then Start.
package dockertest
