-- What a user does: wait for the diagnostic, go to it, choose the first code action, save. Prints what was shown.
local function wait_until(what, condition)
  assert(vim.wait(90000, condition, 20), "gave up waiting for " .. what)
end

local function quick_fix()
  wait_until("a diagnostic", function() return #vim.diagnostic.get(0) > 0 end)
  local shown = vim.tbl_map(function(found)
    return { line = found.lnum + 1, code = found.code, source = found.source }
  end, vim.diagnostic.get(0))
  vim.diagnostic.jump({ count = 1 })
  vim.ui.select = function(items, _, choose) choose(items[1]) end
  vim.lsp.buf.code_action()
  wait_until("the edit", function() return vim.bo.modified end)
  wait_until("the diagnostic to go", function() return #vim.diagnostic.get(0) == 0 end)
  vim.cmd.write()
  io.stdout:write(vim.json.encode(shown))
end

vim.schedule(function()
  local succeeded, problem = pcall(quick_fix)
  io.stderr:write(succeeded and "" or problem)
  vim.cmd(succeeded and "quitall" or "cquit")
end)
