Customer.create!(name: ARGV.first)
puts Customer.order(:id).map(&:name)
