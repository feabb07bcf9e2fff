//go:build !unix

package store

// openFileLimit is generous, since Windows allows a process millions of handles.
func openFileLimit() int { return 1 << 16 }
