//go:build amd64 || arm64

package faults

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

// eachPoint runs a script again and again, with a fault that starts at each of its calls in turn.
// A lasting one goes on failing every call. try sees the job after the fault has gone.
func eachPoint(t *testing.T, in *interceptor, errno unix.Errno, lasting bool, try func(j *job, failed call, err error)) {
	ref, dir, points := referenceOf(t, *seed), t.TempDir(), tally{}
	stride := runs(29, 1)
	for point := int(*seed) % stride; ; point += stride {
		calls := 0
		var failed call
		in.set(func(c call) unix.Errno {
			if calls++; calls == point+1 {
				failed = c
			} else if !lasting || calls <= point {
				return 0
			}
			return errno
		})
		j := &job{path: filepath.Join(emptied(t, dir), "run.db")}
		var err error
		acked := 0
		for ; acked < len(ref.steps); acked++ {
			if err = ref.run(j, acked); err != nil {
				break
			}
		}
		if in.set(nil); calls <= point {
			require.NoError(t, err)
			break
		}
		if err != nil {
			require.ErrorContains(t, err, errno.Error(), "point %d", point)
			require.NotErrorIs(t, err, store.ErrCorrupt, "point %d", point)
			points[ref.steps[acked].kind]++
		} else {
			points["(only garbage was being written or deleted)"]++
		}
		if j.st != nil {
			try(j, failed, err)
			in.set(func(call) unix.Errno { return unix.EIO }) // so that Close saves nothing
			_ = j.close(nil)
			in.set(nil)
		}
		_, problem := ref.survived(t, j.path, acked)
		require.NoError(t, problem, "point %d, in step %d", point, acked)
	}
	t.Logf("failures during %v", points)
}

// write tries a commit that leaves the state as it was.
func (j *job) write() error {
	w, err := j.st.CreateArray("probe", nil)
	if err != nil {
		return err
	}
	if err := w.Commit(); err != nil {
		return err
	}
	return j.st.Remove("probe", nil)
}

func TestIOError(t *testing.T) {
	intercepting(t, func(in *interceptor) {
		eachPoint(t, in, unix.EIO, false, func(j *job, _ call, _ error) {
			require.ErrorContains(t, j.write(), "until it is reopened")
		})
	})
}

func TestFullDisk(t *testing.T) {
	intercepting(t, func(in *interceptor) {
		wentOn := 0
		eachPoint(t, in, unix.ENOSPC, true, func(j *job, failed call, _ error) {
			err := j.write()
			switch meta := failed.number != unix.SYS_PWRITE64 || failed.args[3] < 2*4096; {
			case !meta:
				require.NoError(t, err, "once there is room, the handle goes on")
				wentOn++
			case failed.number == unix.SYS_FDATASYNC:
				require.ErrorContains(t, err, "until it is reopened")
			}
		})
		t.Logf("the handle went on after %d", wentOn)
		require.Positive(t, wentOn)
	})
}

func TestCloseCanBeRetried(t *testing.T) {
	intercepting(t, func(in *interceptor) {
		for errno, retried := range map[unix.Errno]bool{unix.ENOSPC: true, unix.EIO: false} {
			path := filepath.Join(t.TempDir(), "run.db")
			st, err := store.Open(path, nil)
			require.NoError(t, err)
			r, err := store.OpenReservoir(st, "r", codec.Bytes{}, store.ReservoirOptions{Capacity: 10})
			require.NoError(t, err)
			require.NoError(t, r.AddBatch(make([][]byte, 300)))
			in.set(func(c call) unix.Errno {
				if c.number == unix.SYS_PWRITE64 {
					return errno
				}
				return 0
			})
			require.ErrorIs(t, st.Close(), errno)
			require.ErrorIs(t, st.Close(), errno)
			in.set(nil)
			if retried {
				require.NoError(t, r.Add(nil))
				require.NoError(t, st.Close())
			}

			st, err = store.Open(path, nil)
			require.NoError(t, err)
			stats, _ := st.ReservoirStats("r")
			require.Equal(t, map[bool]int{true: 301}[retried], stats.Seen)
			require.NoError(t, st.Close())
		}
	})
}
