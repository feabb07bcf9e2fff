// Package histories has only tests. They run seeded sequences of calls on several stores and a remote,
// through the public API, and compare each result with the rules of docs/checkpoints.md and docs/remote.md.
package histories
