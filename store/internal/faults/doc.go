// Package faults has only tests. They kill, starve and damage stores, and check what
// docs/reliability.md promises. By default each makes a short seeded run, and with -full a long one.
package faults
