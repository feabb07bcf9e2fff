package blocks

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"github.com/samplestore/samplestore/internal/ondisk"
)

// The bbolt that the tests have run on. A user's go.mod can choose another.
const (
	boltModule    = "go.etcd.io/bbolt"
	testedVersion = "v1.5.1"
	testedSum     = "h1:v4da8N7R61m6hI4G2EsIU+ulvUSwtYwH9KYUuQZMX+U="
)

var layoutChecked atomic.Bool

// checkLayout refuses a bbolt that does not lay out blocks as this package reads them. It tries one that is
// not the tested one on a scratch file, once in a process. If there is no temporary folder, that goes in dir.
func checkLayout(dir string) error {
	if layoutChecked.Load() {
		return nil
	}
	linked := linkedBolt()
	if linked.Sum != testedSum {
		file, err := os.CreateTemp("", "samplestore-check-*")
		if err != nil {
			file, err = os.CreateTemp(dir, ".samplestore-check-*")
		}
		if err == nil {
			err = tryLayout(file)
		}
		if _, inputOutput := errors.AsType[*os.PathError](err); inputOutput {
			return fmt.Errorf("trying this program's bbolt on a scratch file: %v", err) //nolint:errorlint // it is not the store that is missing
		} else if err != nil {
			return fmt.Errorf("this program's bbolt (%s %s) lays out files in a way that samplestore cannot read (%v), so nothing was written; "+
				"build it with %s %s", linked.Path, linked.Version, err, boltModule, testedVersion)
		}
	}
	layoutChecked.Store(true)
	return nil
}

// linkedBolt describes this program's bbolt. It has no Sum unless the go command checked one.
func linkedBolt() debug.Module {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path != boltModule {
				continue
			}
			if module.Replace != nil {
				return *module.Replace
			}
			return *module
		}
	}
	return debug.Module{Path: boltModule, Version: "of unknown version"}
}

// tryLayout does to an empty file each thing that a writer does, and then closes and removes it.
func tryLayout(file *os.File) error {
	f := newFile(file, false)
	defer os.Remove(file.Name())
	defer f.letGo() //nolint:errcheck // nothing in it is needed
	if err := f.format(); err != nil {
		return err
	}
	// The sizes are about each limit, and there are enough blocks for a branch page.
	sizes := []int{ondisk.HeaderSize, minValueSize + 1, Fill(pageSize), Fill(pageSize) + 1, Fill(40 * pageSize)}
	sizes = append(sizes, slices.Repeat([]int{100}, 80)...)
	var kept Refs
	for round := range 2 {
		stage := f.Stage()
		var refs Refs
		for i, size := range sizes {
			payload := bytes.Repeat([]byte{byte(2*i + round)}, size-ondisk.HeaderSize)
			ref, _ := stage.PutPayload(ondisk.KindBlob, payload) // Commit repeats an error
			refs = append(refs, ref)
		}
		kept = append(kept, refs[:len(refs)/2]...)
		root, err := stage.PutManifest(kept)
		if err == nil {
			err = stage.Commit(root)
		}
		stage.Release()
		if err == nil {
			err = f.checkAddresses()
		}
		if err != nil {
			return err
		}
	}
	if err := f.transact(nil, func(tx *bolt.Tx) error { return moveToSpare(tx, f.table[kept[0]].address) }); err != nil {
		return err
	}
	return f.checkAddresses()
}

// checkAddresses checks that a walk of the file finds each block that is held, whole and where it was first put.
func (f *File) checkAddresses() error {
	s, err := surveyFile(f.file, true)
	if err != nil {
		return err
	}
	found := slices.Concat(s.addresses, s.spare)
	for ref, e := range f.table {
		if !slices.Contains(found, e.address) {
			return fmt.Errorf("%v has moved", ref)
		}
		if err := errors.Join(f.CheckLoaded(ref)); err != nil {
			return err
		}
	}
	return nil
}
