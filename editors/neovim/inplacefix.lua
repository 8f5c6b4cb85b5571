vim.lsp.config("inplacefix", {
  cmd = { "inplacefix", "lsp" },
  filetypes = { "python" },
  root_markers = { "pyproject.toml", "setup.py", ".git" },
})
vim.lsp.enable("inplacefix")
