// The start of the program that a page's Go fragments are joined into.
package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/samplestore/samplestore/store"
)

var (
	ctx   = context.Background()
	model counter
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// A counter stands in for the reader's model.
type counter struct{ learnt int }

func (c *counter) Learn([]byte, string)  { c.learnt++ }
func (c *counter) Evaluate(*store.Batch) {}
func (c *counter) Save() io.Reader       { return strings.NewReader(fmt.Sprint(c.learnt)) }
func (c *counter) Load(r io.Reader)      { must(fmt.Fscan(r, &c.learnt)) }
