//go:build !linux

package blocks

import "os"

func readToNowhere(*os.File, int, int) bool { return false }

func isCached(*os.File, int) bool { return false }
