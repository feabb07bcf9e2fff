package blocks

// An Overlay holds manifests that are in no file yet. The zero value is ready.
type Overlay struct {
	Made map[Ref][]byte
}

// PutManifest adds a manifest to Made.
func (o *Overlay) PutManifest(body any) (Ref, error) {
	block, err := EncodeManifest(body)
	if err != nil {
		return Ref{}, err
	}
	if o.Made == nil {
		o.Made = map[Ref][]byte{}
	}
	ref := RefOf(block)
	o.Made[ref] = block
	return ref, nil
}
