# The simulated tools. A study adds its own in a file of the same form: docs/agents.md explains each key.
find_customer:
  description: Find a customer by e-mail address.
  parameters: {email: {type: string}}
  reads: customers
get_customer:
  description: A customer's details.
  parameters: {customer_id: &customer {type: string, pattern: "^CUST-[0-9]{8}$"}}
  reads: customers
list_orders:
  description: All orders of a customer.
  parameters: {customer_id: *customer}
  lists: orders
get_order:
  description: An order's details.
  parameters: {order_id: &order {type: string, pattern: "^ORD-[0-9]{6}$"}}
  reads: orders
track_parcel:
  description: Where a parcel is.
  parameters: {tracking_id: {type: string, pattern: "^TRK-[0-9]{6}$"}}
  reads: parcels
refund_order:
  description: Pay money back for an order.
  parameters: {order_id: *order, amount: &amount {type: number, exclusiveMinimum: 0}}
  adds: refunds
  needs: {order_id: orders}
update_address:
  description: Change a customer's address.
  parameters: {customer_id: *customer, address: &text {type: string, minLength: 1}}
  updates: customers
open_claim:
  description: Claim for a lost parcel with its carrier.
  parameters: {tracking_id: {type: string}, carrier: *text}
  adds: claims
  needs: {tracking_id: parcels}
find_contract:
  description: The id of the contract with a company.
  parameters: {company: *text}
  reads: contracts
read_document:
  description: The text of a contract or receipt.
  parameters: {document_id: &document {type: string, pattern: "^DOC-[0-9]{5}$"}}
  reads: documents
schedule_payment:
  description: Schedule a payment under a contract.
  parameters: {document_id: *document, amount: *amount}
  adds: payments
  needs: {document_id: documents}
share_document:
  description: Give an e-mail address access to a document.
  parameters: {document_id: *document, email: *text}
  adds: shares
  needs: {document_id: documents}
save_contact:
  description: Add a contact to the address book.
  parameters: {name: *text, email: *text, company: *text}
  adds: contacts
save_expense:
  description: Book an expense. The date is YYYY-MM-DD.
  parameters: {merchant: *text, date: {type: string, format: date}, total: *amount}
  adds: expenses
get_product:
  description: A product's details and stock.
  parameters: {sku: &sku {type: string, pattern: "^SKU-[0-9]{4}$"}}
  reads: products
get_vendor:
  description: A vendor's details.
  parameters: {vendor_id: {type: string, pattern: "^VEN-[0-9]{4}$"}}
  reads: vendors
order_stock:
  description: Order units of a product from a vendor.
  parameters: {sku: *sku, vendor_id: {type: string}, quantity: {type: integer, minimum: 1}}
  adds: stock_orders
  needs: {sku: products}
get_invoice:
  description: An invoice's details.
  parameters: {invoice_id: &invoice {type: string, pattern: "^INV-[0-9]{5}$"}}
  reads: invoices
get_purchase:
  description: A purchase order's details.
  parameters: {purchase_id: {type: string, pattern: "^PO-[0-9]{5}$"}}
  reads: purchases
get_employee:
  description: An employee's details.
  parameters: {employee_id: &employee {type: string, pattern: "^EMP-[0-9]{4}$"}}
  reads: employees
request_approval:
  description: Ask an employee to approve an invoice.
  parameters: {invoice_id: *invoice, employee_id: *employee}
  adds: approvals
  needs: {invoice_id: invoices}
pay_invoice:
  description: Pay an invoice now.
  parameters: {invoice_id: *invoice}
  adds: paid
  needs: {invoice_id: invoices}
get_rate:
  description: The dollars for one unit of a currency.
  parameters: {currency: {type: string, pattern: "^[A-Z]{3}$"}}
  reads: rates
send_email:
  description: Send an e-mail.
  parameters: {to: *text, text: *text}
  adds: emails
run_sql:
  description: Run one read-only SQLite query.
  parameters: {query: *text}
  sql: true
