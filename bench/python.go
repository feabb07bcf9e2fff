package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

func init() { register("python", runPython) }

//go:embed python/*.py
var pythonScripts embed.FS

// runPython times the Python package against Python's loaders, over 2 M records of 128 B and 100 k of
// 4 KiB. It runs python/suite.py in the interpreter that PYTHON names, or in python3, which needs
// samplestore and the packages of python/requirements.txt. A peer that is missing is named, and left out.
//
//   - An epoch is shuffled batches of 256 from a warm cache, each as an array that the loop may keep. Every
//     peer is tried with no worker process and with two, and then runs in turns with ours at its faster
//     setting. Ours is timed over whole epochs. A peer is timed from its first batch, so its start is
//     free, and for at most a second. Our batches are in shared memory that another core has written,
//     so a second row has both sides read every byte. Both sides keep their memory maps between epochs, and
//     the peers their workers, except litdata and Mosaic Streaming.
//   - StatefulDataLoader has a batch sampler that slices a NumPy permutation, and saves its seed and place.
//   - A resume is from opening the files to holding the batch at 90% of the first epoch. Ours includes starting
//     the child process. Python's imports are timed for neither.
//   - A buffer checkpoint follows adds that changed 1% of a full buffer. Ours is synced. TorchRL's is
//     ReplayBuffer.dumps over its last snapshot, from the faster of its two storages, and is not synced.
//
// Figures are medians of five. Most of the suite's time goes on writing the peers' files.
func runPython(r *Run) error { return runPythonScript(r, "suite.py", defaultRepeats) }

// runPythonScript records the figures that a script of the folder python prints.
func runPythonScript(r *Run, script string, repeats int) error {
	if err := os.CopyFS(r.Dir, pythonScripts); err != nil {
		return err
	}
	python := exec.Command(cmp.Or(os.Getenv("PYTHON"), "python3"), filepath.Join(r.Dir, "python", script), r.Dir,
		"--scale", fmt.Sprint(r.settings.scale), "--repeats", strconv.Itoa(cmp.Or(r.settings.repeats, repeats)),
		"--rows", r.settings.rows.String(), "--peers", r.settings.peers.String())
	python.Stderr = os.Stderr
	out, err := python.StdoutPipe()
	if err == nil {
		err = python.Start()
	}
	if err != nil {
		return err
	}
	for lines := json.NewDecoder(out); err == nil; {
		var figures Figures
		if err = lines.Decode(&figures); err == nil {
			r.Record(figures)
		}
	}
	if !errors.Is(err, io.EOF) {
		return errors.Join(err, python.Process.Kill(), python.Wait())
	}
	return python.Wait()
}
