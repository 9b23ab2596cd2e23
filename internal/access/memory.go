package access

// Memory returns about how many bytes a lease holds for the caller.
func (c Caller) Memory() int {
	const stringHeader = 16
	cred := c.credential()
	n := len(c.Identity) + len(c.Role) + len(cred.Info.JSON)
	for _, list := range [][]string{cred.Roles, cred.Grants} {
		for _, text := range list {
			n += stringHeader + len(text)
		}
	}
	n += len(cred.Unfilled) * 3 * stringHeader // Their text belongs to the settings.
	if l := cred.Login; l != nil {
		n += len(l.Cookie) + len(l.Authorization) + len(l.Host) + len(l.Origin)
	}
	return n
}
