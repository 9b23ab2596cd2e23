# The login and the database come from JETBRIDGE_AUTH_JWT_SECRET and JETBRIDGE_POSTGRES_URL.
topics:
  - name: issues
    state: true
    reach: consented
    grant_from_claims: ["{/tenant}"]
    table: {name: public.issues, subject: [tenant], columns: [id, title, status, priority, author, created_at]}
  - name: comments
    state: true
    reach: consented
    grant_from_claims: ["{/tenant}"]
    table: {name: public.comments, subject: [tenant], columns: [id, issue_id, body, author, created_at]}
  - name: online
    presence: true
    reach: consented
    grant_from_claims: ["{/tenant}"]
