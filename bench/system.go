package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"time"

	"golang.org/x/sync/errgroup"
)

// useThreads limits Go code to n threads, until restore is called.
func useThreads(n int) (restore func()) {
	previous := runtime.GOMAXPROCS(n)
	return func() { runtime.GOMAXPROCS(previous) }
}

// inParallel runs work(0) to work(n-1) at once, and adds up what they did.
func inParallel(n int, work func(worker int) (int, error)) (total int, err error) {
	done := make([]int, n)
	var workers errgroup.Group
	for worker := range n {
		workers.Go(func() (err error) {
			done[worker], err = work(worker)
			return err
		})
	}
	err = workers.Wait()
	for _, units := range done {
		total += units
	}
	return total, err
}

// peakHeap returns how far f raised the Go heap, garbage included. It samples
// every few milliseconds, and when f returns.
func peakHeap(f func() error) (bytes int, err error) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() int {
		metrics.Read(sample)
		return int(sample[0].Value.Uint64())
	}
	runtime.GC()
	before := heap()
	done := make(chan error)
	go func() { done <- f() }()
	for tick := time.Tick(2 * time.Millisecond); ; {
		select {
		case <-tick:
			bytes = max(bytes, heap()-before)
		case err := <-done:
			return max(bytes, heap()-before), err
		}
	}
}

// evict drops a file, or all files under a folder, from the page cache. Close
// them first: pages that are mapped stay, and that is an error.
func evict(path string) error {
	return eachFile(path, func(file string, _ fs.FileInfo) error { return evictFile(file) })
}

// recache reads back into the page cache the files under path that are not wholly
// in it, and reports whether there were any. Some machines drop idle pages with
// memory to spare, so a warm row calls this before each repeat.
func recache(path string) (wasCold bool, err error) {
	err = eachFile(path, func(file string, _ fs.FileInfo) error {
		if cached, pages, err := cachedPages(file); err != nil || cached == pages {
			return err
		}
		wasCold = true
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.Copy(io.Discard, f)
		return err
	})
	return wasCold, err
}

// fileBytes returns the length of a file, or of all files under a folder.
func fileBytes(path string) (total int, err error) {
	err = eachFile(path, func(_ string, info fs.FileInfo) error {
		total += int(info.Size())
		return nil
	})
	return total, err
}

func eachFile(root string, visit func(string, fs.FileInfo) error) error {
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			return err
		}
		return visit(path, info)
	})
}
