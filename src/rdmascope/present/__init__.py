"""What people read: lines, tables, reports and the browser."""
