package blocks

// Failed reports whether the file takes no more writes until it is opened again.
func (f *File) Failed() bool {
	f.writing.Lock()
	defer f.writing.Unlock()
	return f.failed != nil
}
