version: 1
tokens:
  - {name: tester, role: operator, sha256: "5eea6b6b50624da38bf6c813c8fd9d312ca8069c9c242ca642c56f8b1be0df85"}
