package codec

// Raw passes encoded samples through under another codec's name.
// With it a tool can open, copy and merge a reservoir without knowing its samples' type.
type Raw struct {
	Bytes
	// Stored is the name of the codec that the reservoir was made with.
	// If it is empty, any reservoir that exists opens, and its Stats have the name.
	Stored string
}

// Name returns r.Stored.
func (r Raw) Name() string { return r.Stored }
