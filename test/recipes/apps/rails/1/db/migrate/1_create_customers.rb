class CreateCustomers < ActiveRecord::Migration[6.1]
  def up
    create_table(:customers) { |table| table.text :name, null: false }
  end
end
