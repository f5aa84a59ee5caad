package proc

// UnreadInput returns nothing: another process's descriptors cannot be borrowed here.
func UnreadInput(int) []byte { return nil }
