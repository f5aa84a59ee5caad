package proc

import "errors"

// BytesMoved returns 0: it cannot be read here without cgo.
func BytesMoved(int) uint64 { return 0 }

// BytesReceived fails, for the same reason.
func BytesReceived([]uint64) (uint64, error) { return 0, errors.ErrUnsupported }
