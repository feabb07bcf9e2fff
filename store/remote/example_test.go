package remote_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	r, err := remote.Open(filepath.Join(dir, "remote"), nil) // or "s3://bucket/runs/7"
	check(err)

	// The trainer pushes after a checkpoint.
	st, err := store.Open(filepath.Join(dir, "here.db"), nil)
	check(err)
	defer st.Close()
	_, err = st.Checkpoint(store.CheckpointOptions{Step: 500, Blobs: map[string]io.Reader{"model": strings.NewReader("weights")}})
	check(err)
	_, err = r.Push(ctx, st, nil)
	check(err)

	// Another machine pulls, and resumes.
	_, err = r.Pull(ctx, filepath.Join(dir, "there.db"), nil)
	check(err)
	moved, err := store.Open(filepath.Join(dir, "there.db"), nil)
	check(err)
	defer moved.Close()
	cp, err := moved.Resume()
	check(err)
	fmt.Println("resumed at step", cp.Step)
	// Output: resumed at step 500
}
